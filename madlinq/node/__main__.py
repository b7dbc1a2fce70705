from madlinq.cli.node import main

raise SystemExit(main())
