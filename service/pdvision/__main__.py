from pdvision.cli import main

raise SystemExit(main())
