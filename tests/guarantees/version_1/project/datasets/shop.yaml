# A guessed type widens when a value needs it. Remove `guessed` to reject rows that do not fit instead.
format_version: 1
source: source
tables:
  orders:
    key: [id]
    partition_by: [_source_date]
    columns:
      id: {type: long, guessed: true, required: true}
      amount: {type: long, guessed: true}
      price: {type: double, guessed: true, decimal_mark: .}
      seen_at: {type: timestamptz, guessed: true}
      note: {type: string, guessed: true}
