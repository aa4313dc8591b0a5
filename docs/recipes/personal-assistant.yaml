default_policy: personal

policies:
  personal:
    extends: hybrid
    past_chats: {}
    timezone: Europe/Berlin
