default_policy: short

policies:
  short:
    extends: retrieval
    budget: 8k
    window: {turns: 1}
    retrieval: {passages: 3}
    knowledge: {collections: [manual], passages: 3, embeddings: {}}
  long:
    extends: hybrid
    budget: 32k
    knowledge: {collections: [manual], embeddings: {}}
  deep:
    extends: long
    budget: 64k
    retrieval: {max_tokens: 8k}
    knowledge: {max_tokens: 12k}
    request: {max_tokens: 8k}

routes:
  - name: hard question
    use: deep
    when:
      any:
        - header: {x-user-level: expert}
        - keywords: [analyse, analyze, compare, in depth, 分析, 对比, 详细]
        - question_tokens: {min: 300}
        - history_tokens: {min: 24k}
  - name: a conversation has begun
    use: long
    when:
      any:
        - history_tokens: {min: 1k}
        - turns: {min: 4}
