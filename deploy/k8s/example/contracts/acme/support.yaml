mission: Answer messages about orders.
handles: [support.message]

event:
  order_id: {type: string}
  text: {type: string}

actions:
  cancel_order:
    description: The customer no longer wants the order.
    once_per: event.order_id

rules:
  - name: asks-to-cancel
    says:
      any: [cancel my order]
      none: ["don't cancel", do not cancel]
    action: cancel_order
