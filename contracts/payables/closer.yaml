mission: Note in the books that a payment run has ended.
handles: [job.done]

event:
  name: {type: string}
  total: {type: integer}
  counts:
    type: object
    properties:
      executed: {type: integer}

actions:
  close:
    run:
      database: books
      sql: INSERT INTO closed_runs (job, invoices, paid) VALUES (:name, :total, :paid)
      with: {name: event.name, total: event.total, paid: event.counts.executed}

rules:
  - {name: ended, action: close}
