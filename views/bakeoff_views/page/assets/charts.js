// Draws the points of charts.py with plotly, and again when the theme or the chosen axis changes.
(() => {
  const GROUPS = {
    unfinished: ["muted", "circle-open"],
    pruned: ["muted", "circle-open"],
    anchor: ["muted", "square"],
    finished: ["neutral", "circle"],
    baseline: ["ink", "diamond"],
    best: ["accent", "circle"],
  };
  const X_AXES = {
    cost: { tickprefix: "$", exponentformat: "none", rangemode: "tozero" },
    latency: { ticksuffix: "s", exponentformat: "SI", minexponent: 1, rangemode: "tozero" },
    tokens: { rangemode: "tozero" },
    trial: { tickformat: "d", showgrid: false },
  };

  // A variable holds light-dark(), which only an element can resolve.
  function colour(name) {
    const probe = document.body.appendChild(document.createElement("i"));
    probe.style.color = `var(--${name})`;
    const { color } = getComputedStyle(probe);
    probe.remove();
    return color;
  }

  function markers(chart, group, [paint, symbol]) {
    const points = chart.points.filter((point) => point.group === group);
    const each = (pick) => points.map(pick);
    const xs = chart.points.map((point) => point.x);
    const rightEdge = Math.max(...xs) * 0.75;
    return {
      name: group === "best" ? data.tag : group,
      mode: "markers+text",
      x: each((point) => point.x),
      y: each((point) => point.y),
      text: each((point) => point.label),
      textposition: each((point) => (point.x > rightEdge ? "top left" : "top right")),
      textfont: { color: colour("ink") },
      hovertext: each((point) => point.hover),
      hoverinfo: "text",
      cliponaxis: false,
      marker: { color: colour(paint), symbol, size: group === "best" ? 14 : 10 },
      error_y: {
        array: each((point) => (point.high ?? point.y) - point.y),
        arrayminus: each((point) => point.y - (point.low ?? point.y)),
        color: colour(paint),
        thickness: 1.2,
        width: 0,
      },
    };
  }

  // The last drawn matter most. A hidden label is still there on hover.
  function hideCrowdedLabels(place) {
    const taken = [];
    for (const label of [...place.querySelectorAll(".textpoint text")].reverse()) {
      const own = label.getBoundingClientRect();
      const crowded = taken.some((it) => it.left < own.right && own.left < it.right && it.top < own.bottom && own.top < it.bottom);
      label.style.visibility = crowded ? "hidden" : "";
      if (!crowded) taken.push(own);
    }
  }

  function draw(place) {
    const name = place.dataset.chart;
    const chart = data.charts[name][document.querySelector(`input[name=${name}]:checked`)?.value ?? 0];
    const line = {
      name: chart.line_title,
      mode: "lines",
      x: chart.line.map(([x]) => x),
      y: chart.line.map(([, y]) => y),
      line: { shape: "hv", color: colour("accent"), width: 1.5, dash: name === "cost" ? "dot" : "solid" },
      hoverinfo: "skip",
    };
    const traces = [...(line.x.length > 1 ? [line] : []), ...Object.entries(GROUPS).map(([group, look]) => markers(chart, group, look))];
    const axis = (text) => ({
      title: { text, standoff: 10 },
      gridcolor: colour("line"),
      ticklabelstandoff: 6,
      zeroline: false,
      fixedrange: true,
      automargin: true,
    });
    const fewTrials = chart.x === "trial" && chart.points.length < 10;
    const layout = {
      xaxis: { ...axis(chart.x_title), nticks: Math.round(place.clientWidth / 110), ...X_AXES[chart.x], ...(fewTrials && { dtick: 1 }) },
      yaxis: axis(chart.y_title),
      font: { family: getComputedStyle(place).fontFamily, size: 12, color: colour("muted") },
      showlegend: true,
      legend: { orientation: "h", x: 0, y: 1.04, yanchor: "bottom", traceorder: "reversed", itemclick: false, itemdoubleclick: false },
      hoverlabel: { bgcolor: colour("card"), bordercolor: colour("muted"), font: { color: colour("ink") }, align: "left" },
      margin: { l: 10, r: 16, t: 36, b: 10 },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      dragmode: false,
    };
    Plotly.react(place, traces.filter((trace) => trace.x.length), layout, { displayModeBar: false, responsive: true });
  }

  for (const place of document.querySelectorAll(".chart")) {
    place.closest("section").addEventListener("change", () => draw(place));
    addEventListener("themechange", () => draw(place));
    draw(place);
    place.on("plotly_afterplot", () => hideCrowdedLabels(place));
    hideCrowdedLabels(place);
  }
})();
