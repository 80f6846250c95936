# An LLM API sold in monthly plans. The API reports each answer's tokens in a
# header, and an address that keeps failing to log in is stopped for a while.
name: llm-plans

key:
  header: Authorization
  invalid_status: [401]

# These quotas are the free plan's.
limits:
  requests:
    quota: 20
    window: 1m
    algorithm: bucket
    description: Spreads requests over the minute.
  tokens:
    quota: 100_000
    window: 1mo
    timezone: America/New_York
    cost_from: X-Tokens-Used
    refund_status: [4xx, 5xx]
    alert_at: [80%, 100%]
    description: Prompt and completion tokens.
  streams:
    quota: 2
    algorithm: concurrent
    description: Completions under way at once.
  logins:
    quota: 5
    window: 15m
    algorithm: anchored
    per: ip
    count_status: [401]
    description: Wrong passwords.

routes:
  - paths: [/health]
    exempt: true
  - methods: [POST]
    paths: [/login]
    limits: [logins]
  - methods: [POST]
    paths: [/v1/chat/completions]
    limits: [requests, tokens, streams]
  - limits: [requests] # any other request

plans:
  pro: {requests: 600, tokens: 10_000_000, streams: 20}
  team: {requests: 3000, tokens: 100_000_000, streams: 100}

# Put a customer on a plan here, or at once with: cupo override KEY --plan pro
callers:
  sha256:344914c72e5b6734f125bc9779485eb91b91f7bc43c037cc7b109a1678c852b9: {plan: pro} # printf %s pro-key | sha256sum

# Alerts show in the metrics. To have them posted, set CUPO_ALERT_SECRET and add:
# alerts:
#   url: https://billing.example.com/hooks/cupo

docs:
  title: Plans and limits
  contact: Write to sales@example.com to change your plan.
