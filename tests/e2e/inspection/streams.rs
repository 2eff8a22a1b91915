//! Bodies pass as they come, in both directions.

use std::io::{Read, Write};
use std::sync::mpsc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use ringwall_lab::{Cell, PATIENCE, reply};

use super::{PLACEHOLDER, VALUE, VERSIONS, start};

const GIB: usize = 1 << 30;

fn read_until(stream: &mut impl Read, end: &str) -> String {
    let mut text = Vec::new();
    while !text.ends_with(end.as_bytes()) {
        let mut byte = [0];
        let read = stream.read_exact(&mut byte);
        assert!(read.is_ok(), "{read:?} after {:?}", String::from_utf8_lossy(&text));
        text.extend(byte);
    }
    String::from_utf8(text).unwrap()
}

#[test]
fn an_event_arrives_before_the_next_is_sent() {
    let mut cell = Cell::new();
    let (streams, opened) = mpsc::channel();
    cell.hosts.origin(&["api.test"]).serve(move |_| {
        let (sender, reply) = reply::stream();
        streams.send(sender).unwrap();
        async { reply::with(reply, "content-type", "text/event-stream") }
    });
    start(&mut cell);
    for version in VERSIONS {
        let curl = cell.curl("https://api.test/").args([version, "--no-buffer", "--header"]);
        let mut curl = curl.arg(format!("X-Api-Key: {PLACEHOLDER}")).start();
        let sender = opened.recv_timeout(PATIENCE).unwrap();
        for event in ["data: first\n\n", "data: second\n\n"] {
            sender.blocking_send(event.into()).unwrap();
            curl.wait_for(event);
        }
        drop(sender);
        curl.finish().code(0);
    }
}

#[test]
fn a_requests_first_chunk_arrives_before_the_next_is_sent() {
    let mut cell = Cell::new();
    let (chunks, arrived) = mpsc::channel();
    cell.hosts.origin(&["api.test"]).serve(move |request| {
        let (chunks, mut body) = (chunks.clone(), request.into_body());
        async move {
            while let Some(frame) = body.frame().await {
                chunks.send(frame.unwrap().into_data().unwrap()).unwrap();
            }
            reply::text(200, "done")
        }
    });
    start(&mut cell);
    let mut client = cell.tls("api.test");
    write!(client, "POST / HTTP/1.1\r\nHost: api.test\r\nTransfer-Encoding: chunked\r\n\r\n")
        .unwrap();
    for chunk in ["1", "2"] {
        write!(client, "1\r\n{chunk}\r\n").unwrap();
        assert_eq!(arrived.recv_timeout(PATIENCE).unwrap(), chunk);
    }
    write!(client, "0\r\n\r\n").unwrap();
    read_until(&mut client, "done");
}

#[test]
fn the_text_of_an_early_refusal_arrives_although_it_comes_after_its_head() {
    let mut cell = Cell::new();
    cell.hosts.origin(&["api.test"]).serve(|request| async move {
        let (text, mut reply) = reply::stream();
        *reply.status_mut() = hyper::StatusCode::UNAUTHORIZED;
        tokio::spawn(async move {
            let _unread = request;
            tokio::time::sleep(Duration::from_millis(50)).await;
            text.send("not you".into()).await
        });
        reply
    });
    start(&mut cell);
    std::fs::write(cell.path("work/upload"), vec![0; 64 << 20]).unwrap();
    let curl = cell.curl("https://api.test/").args(["--http2", "--upload-file", "upload"]);
    curl.run().code(22).says("not you");
}

#[test]
fn a_websocket_gets_its_credential_and_carries_frames_both_ways() {
    let mut cell = Cell::new();
    let origin = cell.hosts.origin(&["api.test"]).serve(|request| async {
        tokio::spawn(async {
            let upgraded = TokioIo::new(hyper::upgrade::on(request).await.unwrap());
            let (mut from, mut to) = tokio::io::split(upgraded);
            tokio::io::copy(&mut from, &mut to).await
        });
        let switch = reply::with(reply::text(101, ""), "connection", "upgrade");
        reply::with(switch, "upgrade", "websocket")
    });
    start(&mut cell);
    let mut client = cell.tls("api.test");
    write!(
        client,
        "GET /live HTTP/1.1\r\nHost: api.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
         Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\
         Authorization: Bearer {PLACEHOLDER}\r\n\r\n"
    )
    .unwrap();
    let head = read_until(&mut client, "\r\n\r\n").to_lowercase();
    assert!(head.starts_with("http/1.1 101") && head.contains("upgrade: websocket"), "{head}");
    let headers = origin.requests().remove(0).headers;
    assert_eq!(headers["authorization"], format!("Bearer {VALUE}"));
    assert_eq!(headers["sec-websocket-version"], "13");

    for frame in [b"\x81\x83\0\0\0\0one", b"\x81\x83\0\0\0\0two"] {
        client.write_all(frame).unwrap();
        let mut echo = [0; 9];
        client.read_exact(&mut echo).unwrap();
        assert_eq!(&echo, frame);
    }
}

#[test]
fn a_gibibyte_passes_each_way_in_constant_memory() {
    const PIECE: usize = 1 << 20;
    const MOST_GROWTH_KIB: u64 = 32 << 10;
    let mut cell = Cell::new();
    cell.hosts.origin(&["api.test"]).http1().serve(|request| async {
        let (mut body, mut length) = (request.into_body(), 0);
        while let Some(frame) = body.frame().await {
            length += frame.unwrap().into_data().unwrap().len();
        }
        let (sender, reply) = reply::stream();
        tokio::spawn(async move {
            let piece = Bytes::from(vec![b'x'; PIECE]);
            for _ in 0..length / PIECE {
                sender.send(piece.clone()).await.unwrap();
            }
        });
        reply
    });
    start(&mut cell);
    let peak_kib = || -> u64 {
        let status = format!("/proc/{}/status", cell.proxy.as_ref().unwrap().id());
        let status = std::fs::read_to_string(status).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    };
    let echo = |length: usize| {
        std::fs::File::create(cell.path("work/body")).unwrap().set_len(length as u64).unwrap();
        let curl = cell.curl("https://api.test/").args(["--http1.1", "--upload-file", "body"]);
        let curl = curl.args(["-H", &format!("X-Api-Key: {PLACEHOLDER}"), "--output", "/dev/null"]);
        let received = curl.args(["--write-out", "%{size_download}"]).patience(PATIENCE * 5).ok();
        assert_eq!(received, length.to_string());
    };
    echo(PIECE);
    let before = peak_kib();
    echo(GIB);
    assert!(peak_kib() - before < MOST_GROWTH_KIB, "{before} KiB grew to {}", peak_kib());
}
