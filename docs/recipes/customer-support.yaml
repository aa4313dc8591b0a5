default_policy: support

policies:
  support:
    extends: hybrid
    budget: 4000
    history: client              # a chat UI; for a backend that sends only the new message, use gateway
    window: {turns: 6, slack: 6}
    summary:
      patterns:
        order: '(?<![A-Za-z0-9])[A-Z]\d{4,10}(?!\d)'
        return: 'RMA-\d+'
    profile: {}
