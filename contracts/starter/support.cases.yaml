# `airlock test` runs these with no side effect, and lists what none of them covers.
cases:
  - name: a late order's fee is paid back
    event: {order_id: o1, text: It came late., days_late: 4, fee_cents: 499}
    expect: {status: executed, rule: late-delivery, action: refund_fee, params: {cents: 499}}

  - name: a large fee needs a person
    event: {order_id: o1, text: It came late., days_late: 4, fee_cents: 1500}
    expect: {reason: APPROVAL_REQUIRED}

  - name: an order is cancelled on request
    event: {order_id: o1, text: Please cancel my order.}
    expect: {status: executed, action: cancel_order}

  - name: a plea not to cancel is no request
    event: {order_id: o1, text: "Don't cancel my order!"}
    expect: {reason: UNROUTED}
