from benchmarks.gradients import main

main()
