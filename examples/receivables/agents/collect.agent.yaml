schemaVersion: "1.0"
id: collect
description: Asks for a payment that has failed, waits a week for it, and then reminds.
model: openai/gpt-5-mini
variables:
  - { key: invoice, type: string, requiresOverride: true }
  - { key: patience, type: string, value: 7d }
steps:
  - { id: lookup, type: tool, tool: find_order, input: { invoice: "{{ invoice }}" }, outputVariable: order }
  - id: draft
    type: prompt
    prompt: "Write a short, friendly mail that asks {{ order.customer }} to pay ${{ order.total }} for {{ order.item }}."
    outputVariable: mail
  - id: send
    type: tool
    tool: send_mail
    input: { to: "{{ order.email }}", text: "{{ mail }}" }
  - id: payment
    type: wait
    signal: invoice.paid
    key: "{{ invoice }}"
    lookback: 1h
    timeout: "{{ patience }}"
    onTimeout: continue
    outputVariable: payment
  - id: remind
    type: tool
    when: "!payment.received"
    tool: send_reminder
    input: { to: "{{ order.email }}", invoice: "{{ invoice }}" }
