cases:
  - name: two digits were swapped
    event: &invoice {invoice: I1, supplier: paper-mill, order: PO-1024, cents: 48000}
    tools:
      find_order: null
      open_orders: [{number: PO-1042, cents: 48000, note: Copy paper}]
    facts: {order: {supplier: paper-mill, cents: 48000, state: open}}
    answers:
      - {action: find_order, params: {number: PO-1024}}
      - {action: open_orders, params: {cents: 48000}}
      - {action: match_invoice, params: {order: PO-1042}}
    expect: {status: executed, params: {order: PO-1042}, steps: [find_order, open_orders]}

  - name: with no order for that amount, the supplier is asked
    event: *invoice
    tools: {open_orders: []}
    answers: [{action: open_orders, params: {cents: 48000}}, {action: query_supplier}]
    expect: {status: executed, action: query_supplier}

  - name: another supplier's order is refused, whatever the model says
    event: *invoice
    facts: {order: {supplier: tool-works, cents: 48000, state: open}}
    answers: [{action: match_invoice, params: {order: PO-2007}}]
    expect: {reason: FACT_VIOLATION, check: order-fits}

  - name: a model that repeats a lookup is stopped
    event: *invoice
    tools: {find_order: null}
    answers: [{action: find_order, params: {number: PO-1024}}]
    expect: {reason: REASONING_EXHAUSTION}

  - name: a model that cannot tell leaves it to a person
    event: *invoice
    answers: [{action: unrouted}]
    expect: {reason: UNROUTED}
