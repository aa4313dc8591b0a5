default_policy: code

policies:
  code:
    extends: retrieval
    budget: 16k
    window: {turns: 2}
    retrieval: {share: 25%}
    knowledge: {collections: [code], share: 40%, max_tokens: 6k, embeddings: {}}

routes:
  - {when: {tools: true}, use: agent}
