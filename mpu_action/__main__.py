from mpu_action.cli.main import main

raise SystemExit(main())
