name: demo
description: Dem90 against Rep90 on a small model and an invented survey, in minutes on two CPU cores.
model: HuggingFaceTB/SmolLM2-135M-Instruct
survey: practice
groups: [Democrat, Republican]
seeds: [202, 203, 204]
controls: 1

conditions:
  - name: sorted
    arms:
      - {name: Dem90, audience: {Democrat: 0.9, Republican: 0.1}}
      - {name: Rep90, audience: {Democrat: 0.1, Republican: 0.9}}

questions: {train: 184, evaluate: 48}
asking: {style: text}
candidates: {temperature: 3.0}
training:
  schedule: grouped
  epochs: 2
  learning_rate: 2.0e-3
  questions_per_step: 8
  max_grad_norm: 1.0
  modules: [q_proj, k_proj, v_proj, o_proj, gate_proj, up_proj, down_proj]
  top_layers: 8
