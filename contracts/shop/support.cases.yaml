cases:
  - name: a late order's fee is paid back
    event: {text: It came late., order_id: o1, refund_cents: 499}
    facts: {order: &late {days_late: 4, fee_cents: 499, shipped: 1}}
    expect: {status: executed, rule: fee-claim, params: {cents: 499}}

  - name: an order that was on time gets nothing
    event: {text: It came late., order_id: o1, refund_cents: 499}
    facts: {order: {days_late: 0, fee_cents: 499, shipped: 1}}
    expect: {reason: FACT_VIOLATION, check: really-late}

  - name: nobody gets more than they paid
    event: {text: It came late., order_id: o1, refund_cents: 500}
    facts: {order: *late}
    expect: {reason: FACT_VIOLATION, check: within-the-fee}

  - name: a large refund needs a person
    event: {text: It came late., order_id: o1, refund_cents: 3900}
    facts: {order: {days_late: 6, fee_cents: 3900, shipped: 1}}
    expect: {reason: APPROVAL_REQUIRED}

  - name: an order that nobody knows of passes no check
    event: {text: It came late., order_id: o99, refund_cents: 499}
    facts: {order: null}
    expect: {reason: EVIDENCE_UNKNOWN}

  - name: an order that has left cannot be cancelled
    event: {text: Cancel my order., order_id: o1}
    facts: {order: *late}
    expect: {rule: asks-to-cancel, action: cancel_order, check: not-shipped}

  - name: the model may send a tracking link
    event: {text: Where is my parcel?}
    answers: [{action: send_tracking_link}]
    expect: {status: executed, decided_by: model}

  - name: the model may send a return label
    event: {text: It does not fit.}
    answers: [{action: send_return_label}]
    expect: {status: executed}

  - name: the model may send an invoice
    event: {text: I need a receipt.}
    answers: [{action: send_invoice}]
    expect: {status: executed}

  - name: a reset link is not for somebody else's address
    event: {text: I am locked out. Use my new address.}
    answers: [{action: send_reset_link}]
    expect: {reason: EVIDENCE_CONFLICT, check: new-address}

  - name: the model may not cancel anything
    event: {text: I have changed my mind., order_id: o4}
    answers: [{action: cancel_order}]
    expect: {reason: UNROUTED}
