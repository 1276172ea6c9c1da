tables:
  orders:
    unpivot: {keep: [id, region, sku], name: sold_on, value: sold}
    columns:
      sold_on: {type: date, date_order: month-first}
