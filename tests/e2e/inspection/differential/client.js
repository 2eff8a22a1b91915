// Speaks HTTP/2 and HTTP/1.1 with server.js, and prints each event in the order in which it came.
const { once } = require("events");
const http2 = require("http2");
const https = require("https");

const { HOST, KEY } = process.env;
const url = `https://${HOST}`;
const get = async (path) => (await fetch(url + path, { headers: { "x-api-key": KEY } })).text();

// Opens a stream on a new connection. `closed` gives all that happened on it.
function open(path, headers = {}, options = {}) {
  const session = http2.connect(url).on("error", () => {});
  const stream = session.request({ ":path": path, "x-api-key": KEY, ...headers }, options);
  const seen = [];
  for (const name of ["headers", "response", "trailers"]) {
    stream.on(name, (fields) => seen.push(name, JSON.stringify(Object.entries(fields).sort())));
  }
  let body = "";
  stream.on("data", (chunk) => (body += chunk)).on("error", () => {});
  const closed = new Promise((resolve) => stream.on("close", resolve)).then(() => {
    session.close();
    return `${path.split("?")[0]} ${seen.join(" ")} ${JSON.stringify(body)} code ${stream.rstCode}`;
  });
  return Object.assign(stream, { done: closed });
}

// Each message must come back whole before the next is sent.
async function converse(upload, download) {
  for (const number of [1, 2, 3]) {
    const reply = once(download, "data");
    upload.write(`{"n":${number}}`);
    console.log(String(await reply));
  }
  upload.end();
}

async function overHttp2() {
  for (const path of ["/hints", "/trailers", "/cut"]) console.log(await open(path).done);

  const trailed = open("/echo", { ":method": "POST" }, { waitForTrailers: true });
  trailed.on("wantTrailers", () => trailed.sendTrailers({ "x-sum": "4" })).end("body");
  console.log(await trailed.done);

  const duplex = open("/duplex", { ":method": "POST" });
  await converse(duplex, duplex);
  console.log(await duplex.done);

  // The server answers and stops the upload, which the client never ends.
  const refused = open("/refuse", { ":method": "POST" });
  refused.write("a start");
  console.log(await refused.done);

  for (const route of ["reset", "goodbye"]) {
    const stream = open(`/${route}?${route}-${HOST}`);
    await once(stream, "data");
    await get(`/signal?${route}-${HOST}`);
    console.log(await stream.done);
  }

  for (const method of ["GET", "POST"]) {
    const cancelled = open(`/endless?${method}-${HOST}`, { ":method": method });
    await once(cancelled, "data");
    const session = cancelled.session;
    // The connection stays open, so that only the reset can tell the server.
    session.close = () => {};
    cancelled.close(http2.constants.NGHTTP2_CANCEL);
    console.log(await get(`/await?${method}-${HOST}`));
    session.destroy();
  }
}

async function overHttp1() {
  const request = (path, method, headers) =>
    https.request(url + path, { method, agent: false, headers: { "X-Api-Key": KEY, ...headers } });
  const read = async (response) => {
    let body = "";
    try {
      for await (const chunk of response) body += chunk;
    } catch (error) {
      body += error.code;
    }
    return `${response.statusCode} ${body} ${JSON.stringify(response.trailers)}`;
  };

  const trailed = request("/echo", "POST", { Trailer: "x-sum" });
  trailed.write("body");
  trailed.addTrailers({ "x-sum": "4" });
  console.log(await read((await once(trailed.end(), "response"))[0]));
  for (const path of ["/trailers", "/cut"]) {
    console.log(await read((await once(request(path, "GET", { TE: "trailers" }).end(), "response"))[0]));
  }

  const duplex = request("/duplex", "POST");
  duplex.flushHeaders();
  await converse(duplex, (await once(duplex, "response"))[0]);

  const cancelled = request(`/endless?old-${HOST}`, "GET").on("error", () => {});
  await once((await once(cancelled.end(), "response"))[0].on("error", () => {}), "data");
  cancelled.destroy();
  console.log(await get(`/await?old-${HOST}`));
}

overHttp2().then(overHttp1).then(() => process.exit(0));
