// Sets the blocks of blocks.py. They are data, so nothing in them is run.
#let given = json(bytes(sys.inputs.content))
#let (blue, grey) = (rgb("#0072b2"), rgb("#46505e"))

#set document(title: given.title)
#set text(font: "DejaVu Sans", size: 9.5pt, fill: rgb("#1c2430"))
#set par(leading: 0.6em, spacing: 1em)
#set page("a4", margin: (x: 18mm, top: 16mm, bottom: 18mm), footer: context {
  set text(7.5pt, grey)
  [#given.footer #h(1fr) Page #counter(page).display("1 of 1", both: true)]
})
#show heading.where(level: 1): set text(17pt)
#show heading.where(level: 2): set text(13pt, blue)
#show heading.where(level: 3): set text(10.5pt)
#show heading: set block(above: 1.4em, below: 0.8em)
#show regex("[^\s\\p{Han}\\p{Thai}\\p{Arabic}]{36,}"): word => word.text.clusters().chunks(8).map(array.join).join(sym.zws)

#let words(runs) = for (own, style) in runs {
  if style == "b" { strong(own) } else if style == "i" { emph(own) } else if style == "code" {
    text(font: "DejaVu Sans Mono", size: 0.9em, own)
  } else { own }
}
#let more(count, what) = if count > 0 { par(text(8pt, grey)[#count more #what in report.html.]) }

#let tabled(own) = {
  let longest = range(own.numeric.len()).map(column => calc.max(..own.rows.map(row => row.at(column).len())))
  let widest = longest.position(size => size == calc.max(..longest))
  let swatch(colour) = if colour != none { box(fill: rgb(colour), stroke: 0.4pt, width: 16pt, height: 9pt, baseline: 1pt) + h(5pt) }
  if own.runs.len() > 0 { block(sticky: true, below: 0.6em, text(8.5pt, grey, words(own.runs))) }
  set text(if own.colours.any(colour => colour != none) { 9pt } else { 8.5pt })
  table(
    columns: range(longest.len()).map(column => if longest.at(widest) < 25 or column == widest { 1fr } else { auto }),
    align: own.numeric.map(number => if number { right } else { left }),
    stroke: (_, row) => (bottom: if row == 0 { 0.8pt } else { 0.4pt + luma(200) }),
    inset: (x: 4pt, y: 3.5pt),
    table.header(..own.rows.first().map(strong)),
    ..own.rows.zip(own.colours).slice(1).map(((row, colour)) => (
      if colour == none { row.first() } else { box(swatch(colour) + row.first()) }, ..row.slice(1),
    )).flatten(),
  )
  more(own.more, "rows are")
}

#let shown(blocks) = for own in blocks {
  if own.kind == "heading" { heading(level: own.level, words(own.runs)) }
  if own.kind == "paragraph" and not own.caution { par(words(own.runs)) }
  if own.kind == "paragraph" and own.caution {
    block(fill: rgb("#fff4e0"), stroke: (left: 3pt + rgb("#e69f00")), inset: 7pt, width: 100%, words(own.runs))
  }
  if own.kind == "list" { list(spacing: 0.8em, ..own.items.map(words)); more(own.more, "are") }
  if own.kind == "table" { tabled(own) }
}

#shown(given.first)
#if "map" in given {
  page(flipped: given.map.wide, margin: (x: 12mm, top: 10mm, bottom: 16mm), {
    block(text(12pt, strong(given.title)), below: 3mm)
    block(height: 1fr, width: 100%, image("map.png", alt: given.map.alt, width: 100%, height: 100%, fit: "contain"))
    block(text(7pt, grey, given.map.credits), above: 2mm)
  })
} else { pagebreak() }
#shown(given.rest)
#context [#metadata(counter(page).final().first()) <pages>]
