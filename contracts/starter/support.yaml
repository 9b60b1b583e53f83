# One agent. The file's name is the agent's.
mission: Answer messages about orders.
handles: [support.message]

event:
  order_id: {type: string}
  text: {type: string}
  days_late: {type: integer, optional: true}
  fee_cents: {type: integer, optional: true}

# All that the agent can ever do. With no `run`, publishing the decision is the action.
actions:
  refund_fee:
    description: A late order's delivery fee is paid back.
    params:
      cents: {type: integer, minimum: 1, maximum: 2000}
    needs_approval: params.cents > 1000
    once_per: event.order_id
  cancel_order:
    description: The customer no longer wants the order.

# In order; the first match proposes. What none matches goes to a person.
rules:
  - name: late-delivery
    when: has(event.days_late) && event.days_late >= 3
    action: refund_fee
    params: {cents: event.fee_cents}
  - name: asks-to-cancel
    says:
      any: [cancel my order, cancel the order]
      none: ["don't cancel", do not cancel]
    action: cancel_order

# Stops the agent when decisions that are each allowed add up to something that is not.
monitors:
  - name: refund-creep
    actions: [refund_fee]
    average: cents
    above: 800
    window: 7d
    min_decisions: 20
