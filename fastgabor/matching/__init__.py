"""The ways of scoring faces against one another, and the choice among them.

The words that this package and `recognition` use:

- A *template* is an enrolled image's histogram counts, flattened. A *probe* is a face to look up.
- A *row* is one enrolled image, and its *owner* is the number of its person.
- A *key* is what a matcher derives from a template to search by: a sketch, or an embedding.
- A *cell* has histograms of its own, and a *block* is a rectangle of cells.
- A probe's *sides* are the face as it is and mirrored. Its *views* are each side at each shift.
- The *cohort* is a small sample of the gallery, which shows how a face scores against others.
"""
