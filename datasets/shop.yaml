# The example dataset. Its files are made up.
source: examples/shop
owner: team:shop
description: A tea and coffee wholesaler's customers, products and daily orders.
frequency: on-arrival
tables:
  customers:
    description: One row a customer.
    key: [customer_id]
    columns:
      customer_id: {type: long, required: true}
      name: string
      city: string
      country: {type: string, description: ISO 3166 code. NA is Namibia.}
      postal_code: string
      joined: date
  products:
    description: One row a product.
    key: [sku]
    columns:
      sku: {type: string, required: true}
      product: string
      unit_price: {type: 'decimal(9,2)', decimal_mark: .}
  orders:
    description: One row an order, from one file a day.
    key: [order_id]
    partition_by: [_source_date]
    gates:
      - {check: range, column: quantity, min: 1}
      - {check: reference, columns: [customer_id], table: customers, severity: warn}
    columns:
      order_id: {type: long, required: true}
      customer_id: {type: long, required: true}
      sku: string
      quantity: long
      ordered_at: timestamp
