# LLM_RL's recipe with lesson 06's model: a line of working at a time, the calculator, and REINFORCE with replay.
# An update takes about six minutes of one core. The gpu profile has the recipe at its published size.
#
# LLM_RL's flags, and what they are here:
#   gsm8k_path, test_gsm8k_path, train_data_file     data_dir
#   sys_prompt_path                                  task.system_prompt
#   model_name_or_path, cache_dir                    model, and the variable HF_HOME
#   ref_model_name                                   nothing: the reference is a copy of the policy
#   n_few_shot_examples, sym_calc, stepwise_eval     task.shots, task.calculator, task.stepwise
#   kl_coeff, update_ref_iterations                  algorithm.kl, algorithm.refresh
#   num_iterations, num_collection_episodes          updates, algorithm.episodes
#   max_trajectory_steps                             task.max_steps
#   num_update_steps                                 the new turns, and algorithm.replayed old ones
#   gradient_accumulation_steps                      an update's turns over algorithm.minibatches
#   cache_buffer and its two companions              nothing: the buffer is in each checkpoint
#   n_eval_steps, and the other evaluation flags     train.eval_episodes, before and after training
#   save_path, n_save_iterations                     run_dir, train.checkpoint_every
#   use_lora, qlora, local_test                      agent.lora_rank, agent.dtype: 4bit, profile: smoke
notebook: 06_gsm8k
parameters:
  seed: 0
  updates: 32
  algorithm: reinforce
  task.problems: gsm8k
  task.system_prompt: "Solve the problem, one step a line. {calculator}End with 'The answer is: N'."
  task.shots: 2
  task.calculator: true
  task.stepwise: true
  task.reply_tokens: 64  # for each line
  algorithm.episodes: 64
  algorithm.lr: 4e-4
  algorithm.kl: 0.25
  algorithm.refresh: 2
  algorithm.replay: 512  # lines, which is a little over two updates' worth
