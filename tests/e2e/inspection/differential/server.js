// Serves HTTP/2 and HTTP/1.1 on port 443, and HTTP/2 with one stream at a time on port 8443.
const crypto = require("crypto");
const fs = require("fs");
const http2 = require("http2");

const digest = (chunks) => crypto.createHash("sha256").update(Buffer.concat(chunks)).digest("hex");
const events = {};
// Gives a promise that another request can fulfil, by the name in its query.
const event = (request) => {
  const name = request.url.split("?")[1];
  if (!events[name]) {
    let happen;
    events[name] = Object.assign(new Promise((resolve) => (happen = resolve)), { happen });
  }
  return events[name];
};
const tries = {};

const routes = {
  async echo(request, response) {
    const chunks = [];
    for await (const chunk of request) chunks.push(chunk);
    const hidden = /^(x-api-key|accept-encoding|connection)$/i;
    const fields = request.rawHeaders.flatMap((name, index, all) =>
      index % 2 || hidden.test(name) ? [] : [`${name}: ${all[index + 1]}`],
    );
    const key = digest([Buffer.from(request.headers["x-api-key"] ?? "")]);
    response.setHeader("X-Mixed-Case", ["one", "two"]);
    response.end(JSON.stringify([request.url, fields.sort(), key, digest(chunks), request.trailers]) + "\n");
  },
  hints(request, response) {
    response.writeEarlyHints({ link: "</style.css>; rel=preload; as=style" });
    response.end("after the hints\n");
  },
  refuse(request, response) {
    response.statusCode = 401;
    response.end("not you\n");
  },
  trailers(request, response) {
    response.setHeader("Trailer", "x-sum");
    response.write("counted\n");
    response.addTrailers({ "x-sum": "8" });
    response.end();
  },
  last(request, response) {
    if (!request.stream) response.setHeader("Connection", "close");
    response.end("the last\n");
  },
  duplex(request, response) {
    response.writeHead(200, { "content-type": "application/json" });
    response.flushHeaders?.();
    request.on("data", (chunk) => response.write(chunk.toString().toUpperCase()));
    request.on("end", () => response.end());
  },
  // This sends a line, and fails once the client has read it.
  async reset(request, response) {
    response.write("a part\n");
    await event(request);
    request.stream ? request.stream.close(http2.constants.NGHTTP2_ENHANCE_YOUR_CALM) : request.socket.destroy();
  },
  cut(request, response) {
    if (request.stream) request.stream.close(http2.constants.NGHTTP2_ENHANCE_YOUR_CALM);
    else response.write("a part\n", () => request.socket.destroy());
  },
  async goodbye(request, response) {
    response.write("before the goodbye\n");
    request.stream.session.close();
    await event(request);
    response.end("after the goodbye\n");
  },
  silent(request, response) {
    response.on("close", event(request).happen);
    event({ url: `${request.url}-began` }).happen();
  },
  endless(request, response) {
    response.on("close", event(request).happen);
    response.write("a start\n");
  },
  signal(request, response) {
    event(request).happen();
    response.end("signalled\n");
  },
  // This gives up well before a keepalive would have told the server of a client's end.
  async await(request, response) {
    const late = new Promise((resolve) => setTimeout(resolve, 30_000, "nothing"));
    response.end(`the server saw ${await Promise.race([event(request).then(() => "the end"), late])}\n`);
  },
  // This resets the first try with the code in the query, after it has read a part of the body.
  once(request, response) {
    tries[request.url] = (tries[request.url] ?? 0) + 1;
    console.log(request.url);
    if (tries[request.url] > 1) return routes.echo(request, response);
    request.once("data", () => request.stream.close(Number(request.url.split("?")[1])));
  },
};

function serve(request, response) {
  request.on("error", () => {});
  response.sendDate = false;
  Promise.resolve(routes[request.url.split(/[/?]/)[1]](request, response)).catch(() => {});
}

for (const [port, settings] of [[8443, { maxConcurrentStreams: 1 }], [443, {}]]) {
  const identity = { key: fs.readFileSync("key.pem"), cert: fs.readFileSync("cert.pem") };
  const server = http2.createSecureServer({ ...identity, allowHTTP1: true, settings }, serve);
  server.on("checkContinue", (request, response) => {
    if (request.url != "/refuse") response.writeContinue();
    serve(request, response);
  });
  server.listen(port, process.env.ADDRESS);
}
