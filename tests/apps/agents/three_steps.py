from openai import OpenAI

client = OpenAI()


def ask(prompt):
    reply = client.chat.completions.create(model="gpt-5.4", messages=[{"role": "user", "content": prompt}])
    return reply.choices[0].message.content


def answer(case):
    topic = ask(f"Sort: {case['question']}")
    draft = ask(f"Draft: {topic}")
    return ask(f"Polish: {draft}")
