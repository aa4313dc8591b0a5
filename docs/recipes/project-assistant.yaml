default_policy: project

policies:
  project:
    extends: summary
    budget: 16k
    window: {share: 25%}
    transcript: {share: 10%}
    summary: {share: 10%}
    retrieval: {share: 10%}
    knowledge: {collections: [project], share: 35%, max_tokens: 5600, embeddings: {}}
    profile:
      scope: x-project-id
      share: 10%
      fields:
        goal: what the project is for
        stage: where it stands now
        decisions: what has been decided
