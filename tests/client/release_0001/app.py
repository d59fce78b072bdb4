def answer(case):
    return case["word"]
