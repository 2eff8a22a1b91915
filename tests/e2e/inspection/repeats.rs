//! These tests check which requests the proxy sends again, and that none waits for another.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use ringwall_lab::{Cell, PATIENCE, exchange, wait_until};
use ringwall_protocol::audit::Kind;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::differential::node_server;
use super::{PLACEHOLDER, VALUE, start};

#[test]
fn a_hundred_thousand_requests_pass_through_nginxs_goaways_and_each_arrives_once() {
    let mut cell = Cell::new();
    let nginx = cell.hosts.site(&["api.test"]).nginx("return 200 done;");
    start(&mut cell);
    fs::write(cell.path("work/body"), "an order").unwrap();
    for flags in [&[][..], &["--data", "body"]] {
        let h2load =
            cell.program("h2load").args(["-n", "50000", "-c", "2", "-m", "50"]).args(flags);
        let h2load = h2load.args(["-H", &format!("x-api-key: {PLACEHOLDER}"), "https://api.test/"]);
        h2load.patience(PATIENCE * 5).run().says("50000 succeeded, 0 failed").says("50000 2xx");
    }
    let arrived = || fs::read_to_string(nginx.path("access.log")).unwrap().lines().count();
    wait_until("nginx to log every request", || arrived() >= 100_000);
    assert_eq!(arrived(), 100_000);
    let closed = cell.audit().iter().filter(|record| record.kind() == Kind::Close).count();
    assert!(closed > 2, "nginx sent no GOAWAY");
}

#[test]
fn a_request_is_sent_again_only_if_the_origin_says_that_it_had_no_effect() {
    const INTERNAL_ERROR: u8 = 2;
    const REFUSED_STREAM: u8 = 7;
    let mut cell = Cell::new();
    let node = node_server(&cell, &["api.test"]);
    start(&mut cell);
    let body: String = (0..30_000).map(|number| format!("{number} ")).collect();
    let post = |code: u8| {
        let curl =
            cell.curl(&format!("https://api.test/once?{code}")).args(["--data-binary", "@-"]);
        curl.args(["-H", &format!("X-Api-Key: {PLACEHOLDER}")]).input(&body).run()
    };
    let digest = ring::digest::digest(&ring::digest::SHA256, body.as_bytes());

    post(REFUSED_STREAM).code(0).says(&hex::encode(digest)).never_says(VALUE);
    post(INTERNAL_ERROR).fails().says("INTERNAL_ERROR");
    assert_eq!(node.printed(), "/once?7\n/once?7\n/once?2\n");
    assert_eq!(cell.audit().iter().filter(|record| record.kind() == Kind::Http).count(), 2);
}

#[test]
fn a_request_does_not_wait_for_one_that_fills_the_origins_connection() {
    let mut cell = Cell::new();
    let _node = node_server(&cell, &["seen.test"]);
    cell.start("network.rule = [{ host = 'seen.test:8443', inspect = true }]");
    // The first request ends only when the second has arrived, and the origin takes one at a time.
    let h2load = cell.program("h2load").args(["-n", "2", "-m", "2"]);
    let urls = ["await", "signal"].map(|route| format!("https://seen.test:8443/{route}?a"));
    let bytes = "the server saw the end\nsignalled\n".len();
    h2load.args(urls).run().says("2 succeeded").says(&format!("({bytes}) data"));
}

#[test]
fn a_stalled_handshake_with_an_http1_origin_holds_up_no_other_request() {
    let mut cell = Cell::new();
    let tls = cell.hosts.ca.server(&["seen.test".into()], &["http/1.1"]);
    let [accepted, waiting] = [(); 2].map(|()| &*Box::leak(Box::new(AtomicUsize::new(0))));
    // The second connection stalls in its handshake, and nothing is answered until three others ask.
    cell.hosts.origin(&["seen.test"]).plain().port(443).raw(move |stream| {
        let tls = tokio_rustls::TlsAcceptor::from(tls.clone());
        async move {
            let until_three_ask = || async {
                while waiting.load(Ordering::SeqCst) < 3 {
                    tokio::time::sleep(std::time::Duration::from_millis(10)).await;
                }
            };
            if accepted.fetch_add(1, Ordering::SeqCst) == 1 {
                until_three_ask().await;
            }
            let mut stream = tls.accept(stream).await?;
            stream.read_u8().await?;
            waiting.fetch_add(1, Ordering::SeqCst);
            until_three_ask().await;
            stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await?;
            stream.read_to_end(&mut Vec::new()).await.map(drop)
        }
    });
    start(&mut cell);
    let h2load = cell.program("h2load").args(["-n", "4", "-m", "4", "https://seen.test/"]);
    h2load.run().says("4 2xx");
}

#[test]
fn nine_hundred_requests_that_were_given_up_leave_room_for_more() {
    let mut cell = Cell::new();
    // This origin does not notice that a client has gone, as many do not until they write.
    let deaf = cell.hosts.origin(&["deaf.test"]).plain().raw(|stream| async move {
        let _open = stream;
        std::future::pending().await
    });
    cell.hosts.http(&["a.test"]);
    cell.start("network.allow = ['http://a.test', 'http://deaf.test']");
    let address = (cell.resolve("deaf.test").unwrap(), 80).into();
    for _ in 0..900 {
        std::io::Write::write_all(
            &mut cell.connect_to(address),
            b"GET / HTTP/1.1\r\nHost: deaf.test\r\n\r\n",
        )
        .unwrap();
    }
    wait_until("each request to arrive", || deaf.connections().len() == 900);
    let request = "GET / HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n\r\n";
    assert!(exchange(cell.connect("a.test", 80), request).ends_with("hello from a.test\n"));
}
