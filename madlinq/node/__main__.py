from madlinq.node.command import main

raise SystemExit(main())
