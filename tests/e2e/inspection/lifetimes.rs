//! These tests send requests that end early, late, or not at all.

use std::io::{Read, Write};
use std::time::Duration;

use http_body_util::BodyExt;
use ringwall_lab::{Cell, exchange, reply, wait_until};
use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const PLAIN: &str = "network.allow = ['http://a.test']";
const GET: &[u8] = b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n";

#[test]
fn an_upload_that_outlasts_its_response_is_cut_when_the_policy_narrows() {
    let mut cell = Cell::new();
    let origin = cell.hosts.origin(&["a.test"]).plain().serve(|request| async {
        let mut body = request.into_body();
        tokio::spawn(async move { while let Some(Ok(_)) = body.frame().await {} });
        reply::text(200, "")
    });
    cell.start(PLAIN);
    let mut stream = cell.connect("a.test", 80);
    stream
        .write_all(b"POST / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n")
        .unwrap();
    stream.read_exact(&mut [0; 12]).unwrap();
    let before = origin.connections()[0].received;
    stream.write_all(b"4\r\nmore\r\n").unwrap();
    wait_until("the upload to go on", || origin.connections()[0].received > before);

    cell.set_policy("");
    wait_until("the upload to be cut", || origin.connections()[0].closed);
}

#[test]
fn a_refused_client_that_sends_its_whole_body_first_still_reads_why() {
    let mut cell = Cell::new();
    let origin = cell.hosts.http(&["a.test", "b.test"]);
    cell.start(PLAIN);
    for (host, status) in [("a.test", "HTTP/1.1 200"), ("b.test", "HTTP/1.1 403")] {
        let mut stream = cell.connect_to(origin.address());
        write!(stream, "POST / HTTP/1.1\r\nHost: {host}\r\nContent-Length: {}\r\n\r\n", 16 << 20)
            .unwrap();
        stream.write_all(&vec![0; 16 << 20]).unwrap();
        let mut start = [0; 12];
        stream.read_exact(&mut start).unwrap();
        assert_eq!(start, status.as_bytes());
    }
}

#[test]
fn a_client_that_resets_while_the_origin_is_silent_ends_its_request() {
    let mut cell = Cell::new();
    let origin = cell
        .hosts
        .origin(&["a.test"])
        .plain()
        .raw(|mut stream| async move { stream.read_to_end(&mut Vec::new()).await.map(drop) });
    cell.start(PLAIN);
    let mut stream = cell.connect("a.test", 80);
    stream.write_all(GET).unwrap();
    wait_until("the request to arrive", || {
        origin.connections().iter().any(|connection| connection.received > 0 && !connection.closed)
    });
    SockRef::from(&stream).set_linger(Some(Duration::ZERO)).unwrap();
    drop(stream);
    wait_until("the request to end", || origin.connections()[0].closed);
}

#[test]
fn an_origin_that_drops_a_kept_connection_is_shown_as_that_so_that_clients_try_again() {
    let mut cell = Cell::new();
    let _origin = cell.hosts.origin(&["a.test"]).plain().raw(|mut stream| async move {
        stream.read_exact(&mut [0; GET.len()]).await?;
        stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await?;
        stream.read_exact(&mut [0; GET.len()]).await.map(drop)
    });
    cell.start(PLAIN);
    let said = exchange(cell.connect("a.test", 80), [GET, GET].concat());
    assert_eq!(said, "HTTP/1.1 204 No Content\r\n\r\n");
}

#[test]
fn a_host_whose_secret_is_withheld_from_a_role_still_refuses_other_credentials() {
    let mut cell = Cell::new();
    let origin = cell.hosts.https(&["a.test"]);
    cell.start(
        "network.allow = ['a.test']\nsecret.KEY.hosts = ['a.test']\nsnapshot.role = 'gates'",
    );
    cell.curl("https://a.test/")
        .args(["-H", "X-Api-Key: theirs"])
        .run()
        .fails()
        .says("another credential");
    assert!(origin.requests().is_empty());
    cell.curl("https://a.test/").ok();
}

#[test]
fn a_client_that_half_closes_still_gets_the_answer_of_an_origin_that_waits_for_that() {
    let mut cell = Cell::new();
    cell.hosts.origin(&["a.test"]).plain().raw(|mut stream| async move {
        stream.read_to_end(&mut Vec::new()).await?;
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nlate").await
    });
    cell.start(PLAIN);
    let mut stream = cell.connect("a.test", 80);
    stream.write_all(GET).unwrap();
    stream.shutdown(std::net::Shutdown::Write).unwrap();
    assert!(exchange(stream, "").ends_with("\r\n\r\nlate"));
}

#[test]
fn a_broken_connection_to_an_origin_is_one_to_the_client_too() {
    let mut cell = Cell::new();
    let origin = cell.hosts.origin(&["seen.test"]).serve(|_| async {
        let (sender, reply) = reply::stream();
        sender.send("a start\n".into()).await.unwrap();
        std::mem::forget(sender);
        reply
    });
    super::start(&mut cell);
    let mut curl = cell.curl("https://seen.test/").args(["--http2", "--no-buffer"]).start();
    curl.wait_for("a start");
    origin.stop();
    curl.finish().fails().never_says("INTERNAL_ERROR");
}
