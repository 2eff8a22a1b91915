//! Measures TLS that the proxy terminates and encrypts again, with a key put into each request.

use std::io::{Read, Write};
use std::time::Instant;

use ringwall_lab::load::{LoadOrigin, Usage, Way};
use ringwall_lab::{Cell, TlsStream, tls_client};

use crate::peer::TERMINATOR;
use crate::relay::{BESIDE_A_DOWNLOAD, beside_a_download};
use crate::table::Better::{Less, More};
use crate::table::{compare, quantile};
use crate::{Size, threaded_origin};

const NAME: &str = "model.test";
const CLIENTS: usize = 8;

/// A chunked response ends so.
pub(crate) const STREAM_END: &str = "\r\n0\r\n\r\n";

pub(crate) fn run(size: Size) {
    let mut cell = Cell::new();
    LoadOrigin::start(&cell);
    let origin = threaded_origin::start(&cell, NAME);
    cell.write_secret("KEY", threaded_origin::KEY);
    cell.start(&format!("network.allow = ['{NAME}']\nsecret.KEY.hosts = ['{NAME}']"));
    let ringwall = Way {
        namespace: cell.inside.clone(),
        address: (cell.resolve(NAME).unwrap(), 443).into(),
        mark: 0,
    };
    let (peer, nginx) = TERMINATOR.start(&cell, NAME, origin);
    let processes = [cell.proxy.as_ref().unwrap().id(), peer.id()];
    let mut subjects = [("Ringwall", ringwall), (TERMINATOR.name, nginx)];
    let roots = cell.roots();
    let open = |way: &Way| tls_client(way.connect().unwrap(), NAME, &roots);

    let mut timed = [0, 1].map(|at| (subjects[at].0, (&subjects[at].1, processes[at])));
    let columns = [("Inspected requests a second", More), ("Proxy CPU for a request, µs", Less)];
    compare(size.finer(), &mut timed, 1, columns, |(way, process)| {
        let each = size.of(1000);
        let (started, before) = (Instant::now(), Usage::of(*process).cpu);
        way.each(CLIENTS, CLIENTS, |_| {
            let mut stream = open(way);
            (0..each).for_each(|_| _ = ask(&mut stream, "/", "last", "last"));
        });
        let (count, cpu) = ((each * CLIENTS) as f64, Usage::of(*process).cpu - before);
        [count / started.elapsed().as_secs_f64(), cpu.as_secs_f64() * 1e6 / count]
    });

    let columns = [
        ("Time to the first event, on an open connection, µs", Less),
        ("Time to the first event, on a new connection, µs", Less),
    ];
    compare(size, &mut subjects, 1, columns, |way| {
        let first_event = |stream: &mut TlsStream| ask(stream, "/events", "first", STREAM_END);
        let mut stream = way.namespace.enter(|| open(way));
        let on_open = (0..size.of(1000)).map(|_| first_event(&mut stream)).collect();
        let on_new = way.each(size.of(100), 1, |_| first_event(&mut open(way)));
        [on_open, on_new].map(|mut times: Vec<f64>| quantile(&mut times, 0.5))
    });

    compare(size, &mut subjects, 1, BESIDE_A_DOWNLOAD, |way| {
        let [mut endless, mut stream] = [(); 2].map(|()| way.namespace.enter(|| open(way)));
        endless.write_all(request("/endless").as_bytes()).unwrap();
        beside_a_download(size, endless, || _ = ask(&mut stream, "/", "last", "last"))
    });
}

fn request(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: {NAME}\r\nX-Api-Key: ringwall-placeholder-KEY\r\n\r\n")
}

fn ask(stream: &mut TlsStream, path: &str, wanted: &str, end: &str) -> f64 {
    exchange(stream, &request(path), [wanted, end], || ())
}

/// Gives the microseconds until the response showed `wanted`. Then calls `on_shown`, and reads the
/// response to its `end`.
pub(crate) fn exchange(
    stream: &mut TlsStream,
    request: &str,
    [wanted, end]: [&str; 2],
    on_shown: impl FnOnce(),
) -> f64 {
    let started = Instant::now();
    stream.write_all(request.as_bytes()).unwrap();
    let mut text = String::new();
    let mut buffer = [0; 4096];
    let mut read_until = |is_enough: &dyn Fn(&str) -> bool| {
        while !is_enough(&text) {
            let count = stream.read(&mut buffer).unwrap();
            text.push_str(str::from_utf8(&buffer[..count]).unwrap());
            assert!(count > 0 && text.starts_with("HTTP/1.1 200"), "{text}");
        }
    };
    read_until(&|text| text.contains(wanted));
    let taken = started.elapsed();
    on_shown();
    read_until(&|text| text.ends_with(end));
    taken.as_secs_f64() * 1e6
}
