"""The public import path of the batch-system adapter, which watches the startds."""
