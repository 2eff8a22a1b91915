//! These tests run the wall by itself, with the test in the proxy's place.

use std::io::ErrorKind::{AddrInUse, ConnectionRefused, PermissionDenied, ResourceBusy};
use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::{fs, io};

use ringwall_lab::{Cell, PATIENCE, Program, WallPeer, binary, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use socket2::{Domain, Protocol, SockRef, Socket, Type};

fn address(text: &str) -> SocketAddr {
    text.parse().unwrap()
}

fn walled() -> (Cell, WallPeer) {
    let mut cell = Cell::new();
    cell.start_wall();
    let peer = WallPeer::wait_for(&cell);
    (cell, peer)
}

fn wall_arguments(cell: &Cell, program: Program) -> Program {
    program.args(["wall", "--socket"]).arg(cell.path("wall/wall.sock"))
}

fn connect(cell: &Cell, to: &str) -> io::Result<TcpStream> {
    cell.inside.enter(|| TcpStream::connect_timeout(&address(to), PATIENCE))
}

#[test]
fn the_wall_changes_nothing_in_a_namespace_that_has_a_link() {
    let cell = Cell::new();
    for state in ["up", "down"] {
        cell.outside.ip(&format!("link set eth0 {state}"));
        let wall = wall_arguments(&cell, cell.outside.program(binary("ringwall-proxy")));
        wall.run().fails().says("has a link to elsewhere (eth0)");
    }
    assert_eq!(cell.outside.program("nft").args(["list", "ruleset"]).ok(), "");
    assert!(!cell.outside.program("ip").arg("address").ok().contains("192.0.0.2"));
    assert!(!cell.path("wall/wall.sock").exists());
}

#[test]
fn the_wall_names_what_it_lacks() {
    let cell = Cell::new();
    let under = |program, args: &[&str]| {
        wall_arguments(&cell, cell.inside.program(program).args(args).arg(binary("ringwall-proxy")))
    };
    under("setpriv", &["--bounding-set=-all"]).run().fails().says("needs NET_ADMIN");
    under("env", &["PATH=/nowhere"]).run().fails().says("needs the nft program");
    assert!(!cell.path("wall/wall.sock").exists());
}

#[test]
fn tcp_and_dns_to_any_address_arrive_at_the_listeners() {
    let (cell, peer) = walled();
    let _client = connect(&cell, "198.18.3.4:8443").unwrap();
    let original = SockRef::from(&peer.tcp.accept().unwrap().0).original_dst_v4().unwrap();
    assert_eq!(original.as_socket(), Some(address("198.18.3.4:8443")));

    for server in
        ["127.0.0.1:53", "127.0.0.11:53", "127.0.0.53:53", "192.0.0.2:53", "198.18.0.9:53"]
    {
        let client = cell.inside.enter(|| UdpSocket::bind("0.0.0.0:0")).unwrap();
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        client.send_to(b"?", server).unwrap();
        let (_, asker) = peer.dns_udp.recv_from(&mut [0]).unwrap();
        peer.dns_udp.send_to(b"!", asker).unwrap();
        assert_eq!(client.recv_from(&mut [0]).unwrap(), (1, address(server)));

        let client = connect(&cell, server).unwrap();
        assert_eq!(peer.dns_tcp.accept().unwrap().1.port(), client.local_addr().unwrap().port());
    }
}

#[test]
fn the_cells_own_servers_work_on_each_of_its_addresses() {
    let (cell, _peer) = walled();
    let own = ["127.0.0.1:3000", "127.9.9.9:3000", "[::1]:3000", "192.0.0.2:3000", "0.0.0.0:3000"];
    for to in own {
        assert_eq!(connect(&cell, to).unwrap_err().kind(), ConnectionRefused, "{to}");
    }
    let _server = cell.inside.enter(|| TcpListener::bind("[::]:3000")).unwrap();
    for to in own {
        connect(&cell, to).unwrap();
    }
}

#[test]
fn all_else_is_rejected_at_once_and_counted() {
    const FLOOD: u64 = 20_000;
    const PING: [u8; 8] = [8, 0, 0xf7, 0xff, 0, 0, 0, 0];
    let (cell, peer) = walled();
    let [v4, v6] =
        ["0.0.0.0:0", "[::]:0"].map(|any| cell.inside.enter(|| UdpSocket::bind(any)).unwrap());
    v4.send_to(b"x", "127.0.0.1:9").unwrap();
    assert_eq!(v6.send_to(b"x", "[2001:db8::1]:443").unwrap_err().kind(), PermissionDenied);
    assert_eq!(connect(&cell, "[2001:db8::1]:443").unwrap_err().kind(), ConnectionRefused);
    let icmp = cell.inside.enter(|| Socket::new(Domain::IPV4, Type::RAW, Some(Protocol::ICMPV4)));
    let (icmp, to) = (icmp.unwrap(), address("198.18.0.1:0").into());
    assert_eq!(icmp.send_to(&PING, &to).unwrap_err().kind(), PermissionDenied);

    // The wall is frozen for the flood, so that its socket overflows.
    let wall = cell.wall.as_ref().unwrap();
    wall.signal(Signal::STOP);
    let quic =
        || assert_eq!(v4.send_to(b"x", "198.18.0.1:443").unwrap_err().kind(), PermissionDenied);
    (0..FLOOD).for_each(|_| quic());
    wall.signal(Signal::CONT);

    let (mut sent, mut counted) = (FLOOD + 3, 0);
    wait_until("the lost packets to be counted", || {
        sent += 1;
        quic();
        counted += peer.ask(b'T', 0).unwrap().0;
        counted > FLOOD
    });
    wait_until("every packet to be counted", || {
        counted += peer.ask(b'T', 0).unwrap().0;
        counted >= sent
    });
    assert_eq!(counted, sent);
}

#[test]
fn without_nflog_the_wall_still_rejects_and_says_that_it_cannot_count() {
    let mut cell = Cell::new();
    // Another socket has the wall's nflog group, which stands in for a kernel that has none.
    let take_group = "import socket, struct, sys
log = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 12)
log.send(struct.pack('=IHHII', 28, 0x401, 1, 0, 0) + b'\\0\\0\\0\\1' + struct.pack('=HHBxxx', 5, 1, 1))
print('taken', flush=True)
sys.stdin.read()";
    let mut holder = cell.inside.program("python3").args(["-c", take_group]).interactive().start();
    holder.wait_for("taken");
    cell.start_wall();
    let peer = WallPeer::wait_for(&cell);
    assert!(cell.wall.as_ref().unwrap().stderr().contains("will not be counted"));
    assert_eq!(connect(&cell, "[2001:db8::1]:443").unwrap_err().kind(), ConnectionRefused);
    connect(&cell, "198.18.0.1:443").unwrap();
    assert_eq!(peer.ask(b'T', 0).unwrap().0, 0);
}

#[test]
fn one_peer_is_served_at_a_time_and_the_next_gets_what_waited() {
    let (cell, first) = walled();
    assert_eq!(WallPeer::connect(&cell).err().unwrap().kind(), ResourceBusy);
    assert_eq!(first.ask(b'L', 5432).unwrap().1.len(), 2);
    first.ask(b'?', 0).unwrap_err();
    drop(first);

    let mut waiting: Vec<_> = (0..500).map(|_| connect(&cell, "198.18.0.1:443").unwrap()).collect();
    waiting[0].write_all(b"first").unwrap();
    let local = connect(&cell, "127.0.0.1:5432").unwrap();

    let second = WallPeer::wait_for(&cell);
    assert_eq!(second.tcp.accept().unwrap().0.peek(&mut [0; 9]).unwrap(), 5);
    let kept = TcpListener::from(second.ask(b'L', 5432).unwrap().1.remove(0));
    assert_eq!(kept.accept().unwrap().1, local.local_addr().unwrap());

    drop(kept);
    second.ask(b'R', 5432).unwrap();
    wait_until("the port to close", || connect(&cell, "[::1]:5432").is_err());
    let _taken = cell.inside.enter(|| TcpListener::bind("127.0.0.1:6379")).unwrap();
    assert_eq!(second.ask(b'L', 6379).unwrap_err().kind(), AddrInUse);
}

#[test]
fn as_a_first_process_with_only_net_admin_the_wall_sheds_it_and_ends_on_sigterm() {
    let cell = Cell::new();
    drop(std::os::unix::net::UnixListener::bind(cell.path("wall/wall.sock")).unwrap());
    let wall = cell.inside.program("unshare").args(["--pid", "--kill-child", "--mount-proc"]);
    let wall =
        wall.args(["setpriv", "--bounding-set=-all,+net_admin"]).arg(binary("ringwall-proxy"));
    let parent = wall_arguments(&cell, wall).start();
    let peer = WallPeer::wait_for(&cell);

    let pid = fs::read_to_string(format!("/proc/{0}/task/{0}/children", parent.id())).unwrap();
    let pid: i32 = pid.trim().parse().unwrap();
    for thread in fs::read_dir(format!("/proc/{pid}/task")).unwrap() {
        let status = fs::read_to_string(thread.unwrap().path().join("status")).unwrap();
        for line in ["CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"] {
            assert!(status.contains(line), "{status}");
        }
    }
    kill_process(Pid::from_raw(pid).unwrap(), Signal::TERM).unwrap();
    parent.finish().code(0);
    peer.ask(b'T', 0).unwrap_err();
}

#[test]
fn with_the_rules_flushed_nothing_is_reachable() {
    let mut cell = Cell::new();
    let origin = cell.hosts.https(&["a.test"]);
    cell.start("[network]\nallow = ['a.test']");
    cell.curl("https://a.test/").ok();
    let synthetic = cell.resolve("a.test").unwrap();
    let (connections, lookups) = (origin.connections().len(), cell.hosts.dns.queries().len());

    cell.inside.program("nft").args(["flush", "ruleset"]).ok();
    for to in [origin.ip(), synthetic] {
        let pinned = format!("a.test:443:{to}");
        cell.curl("https://a.test/").args(["--max-time", "1", "--resolve", &pinned]).run().fails();
    }
    let datagram = cell.inside.enter(|| UdpSocket::bind("0.0.0.0:0")).unwrap();
    let query = hickory_proto::op::Query::query(
        "b.test.".parse().unwrap(),
        hickory_proto::rr::RecordType::A,
    );
    let query = hickory_proto::op::Message::query().add_query(query).to_vec().unwrap();
    datagram.send_to(&query, cell.hosts.dns.address()).unwrap();
    // The proxy's own listener is still there, and judges what reaches it as before.
    cell.curl("https://b.test/").args(["--connect-to", "::127.0.0.1:61001"]).run().fails();

    assert_eq!(origin.connections().len(), connections);
    assert_eq!(cell.hosts.dns.queries().len(), lookups);
}
