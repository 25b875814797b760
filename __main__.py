import pulumi

from components.program import main

pulumi.run(main)
