apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: extraction}
spec:
  description: Does a response schema get more bookings right than asking for JSON?
  dataset: {path: bookings.jsonl, expected: booking}
  defaults:
    chat:
      model: openai/gpt-5.4-mini
      temperature: 0
      maxTokens: 80
      system: >-
        Extract the table booking as a JSON object with name (the first name that it is under), guests (a number),
        day (the weekday, in full) and outside (true only if they want to sit outdoors).
      prompt: "{{ message }}"
  variants:
    - {name: asked, chat: {}}
    - name: enforced
      chat:
        responseSchema: &booking
          type: object
          properties:
            name: {type: string}
            guests: {type: integer}
            day: {type: string, enum: [Monday, Tuesday, Wednesday, Thursday, Friday, Saturday, Sunday]}
            outside: {type: boolean}
          required: [name, guests, day, outside]
          additionalProperties: false
  metrics:
    - {name: valid, json: {schema: *booking}}
    - {name: correct, fields: {}, weight: 3} # Each field is reported too, as correct.guests and so on.
