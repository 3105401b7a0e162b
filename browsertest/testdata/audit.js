(() => {
  const faults = new Set();
  const all = (selector) => [...document.querySelectorAll(selector)];
  const name = (e) => e.localName + (e.id ? `#${e.id}` : "") + ` "${e.textContent.trim().slice(0, 30)}"`;

  if (document.documentElement.scrollWidth > document.documentElement.clientWidth) faults.add("the page scrolls sideways");
  if (all("h1").length !== 1) faults.add("there is not exactly one h1");
  for (const e of all("input:not([type=hidden]), select, textarea")) if (e.labels.length === 0) faults.add(`${name(e)} has no label`);
  for (const e of all("a[href^='#']")) if (!document.querySelector(e.hash)) faults.add(`${name(e)} leads nowhere`);
  for (const e of all("svg")) {
    if (!e.ariaLabel) faults.add("a figure has no name");
    if (!e.closest("figure").querySelector("figcaption").textContent) faults.add(`"${e.ariaLabel}" has no caption`);
  }

  // Type in figures, as large as it comes out: 7 pt on paper, 11 px on a phone, and 9 px in a desktop's half column.
  const least = matchMedia("print").matches ? (7 * 96) / 72 : innerWidth <= 390 ? 11 : 9;
  for (const figure of all("figure:has(svg)")) {
    const shown = [...figure.querySelectorAll("svg")].filter((e) => e.checkVisibility());
    if (shown.length !== 1) faults.add(`${name(figure)} is shown ${shown.length} times`);
    for (const e of shown.flatMap((svg) => [...svg.querySelectorAll("image")])) {
      if (e.getBoundingClientRect().height < 6) faults.add(`${name(figure)} has a heat map or colour bar that is squashed`);
    }
    const boxes = [];
    for (const e of shown.flatMap((svg) => [...svg.querySelectorAll("text")])) {
      const { a, b } = e.getScreenCTM();
      const size = parseFloat(getComputedStyle(e).fontSize) * Math.hypot(a, b);
      if (size < least) faults.add(`${name(figure)} has type of ${size.toFixed(1)} px`);
      const [text, sheet] = [e.getBoundingClientRect(), e.ownerSVGElement.getBoundingClientRect()];
      if (text.left < sheet.left || text.right > sheet.right) faults.add(`${name(e)} runs off its figure`);
      const slack = size / 2; // a box is taller than its letters
      const covers = (o) => text.left < o.right - 1 && o.left < text.right - 1 && text.top < o.bottom - slack && o.top < text.bottom - slack;
      if (b === 0 && boxes.some(covers)) faults.add(`${name(e)} covers another label`);
      if (b === 0) boxes.push(text);
    }
  }
  for (const row of all("thead tr")) {
    const headings = [...row.cells].map((e) => e.textContent);
    if (new Set(headings).size < headings.length) faults.add(`two columns have one heading among ${headings}`);
  }
  for (const e of all(".scroll")) if (e.scrollWidth > e.clientWidth + 1) faults.add(`the table "${e.ariaLabel}" is cut off`);

  // Contrast, as WCAG 2 defines it.
  const luminance = (colour) => {
    const [r, g, b] = colour.match(/[\d.]+/g).map((v) => (v /= 255, v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const background = (e) => {
    const colour = getComputedStyle(e).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? background(e.parentElement) : colour;
  };
  for (const e of all("body *:not(svg, svg *, option)")) {
    if (![...e.childNodes].some((n) => n.nodeType === Node.TEXT_NODE && n.data.trim())) continue;
    const [a, b] = [luminance(getComputedStyle(e).color) + 0.05, luminance(background(e)) + 0.05];
    if (Math.max(a / b, b / a) < 4.5) faults.add(`${name(e)} has too little contrast`);
  }
  return [...faults];
})()
