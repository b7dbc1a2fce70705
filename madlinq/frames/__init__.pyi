from .checking import checked as checked
from .checking import explain as explain
from .checking import map_rows as map_rows
