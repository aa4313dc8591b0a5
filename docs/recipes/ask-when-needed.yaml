# The model asks for what it lacks, so little is recalled on a guess. It needs a model that uses tools well.
default_policy: asking

policies:
  asking:
    extends: hybrid
    history_budget: 12k
    retrieval: {max_tokens: 500}
    recall_tool: {models: any}
