"""The partitions that cases aim at.

In the recordings, payments-1 and __transaction_state-0 lie in d1, beside the metadata log, and the others in d2.
"""

ORDERS, PAYMENTS, OPEN_TRANSACTION = "orders-2", "payments-0", "payments-1"
TRIMMED, COMPACTED, NESTED = "trimmed-0", "accounts-0", "nested-0"
OFFSETS, TRANSACTIONS = "__consumer_offsets-0", "__transaction_state-0"
OTHER_ID, UNIQUE = "b3RoZXItaWRlbnRpdHktMQ", "0123456789abcdef0123456789abcdef"
