"""python -m fastgabor"""

from .cli.app import main

main()
