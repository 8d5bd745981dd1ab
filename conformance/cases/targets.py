"""The partitions that cases aim at."""

ORDERS, PAYMENTS, OPEN_TRANSACTION = "orders-2", "payments-0", "payments-1"
TRIMMED, COMPACTED, NESTED = "trimmed-0", "accounts-0", "nested-0"
OFFSETS, TRANSACTIONS = "__consumer_offsets-0", "__transaction_state-0"
# Where every recording has them. Under KRaft, d1 also contains the metadata log.
PLACES = {"d1": [OPEN_TRANSACTION, TRANSACTIONS], "d2": [ORDERS, PAYMENTS, TRIMMED, COMPACTED, NESTED, OFFSETS]}
OTHER_ID, UNIQUE = "b3RoZXItaWRlbnRpdHktMQ", "0123456789abcdef0123456789abcdef"
