"""What an operator watches: /healthz and /metrics."""
