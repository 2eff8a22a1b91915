//! Runs Debian's `docker-registry` on loopback, for as long as the tests do.

use std::net::{TcpListener, TcpStream};
use std::sync::{LazyLock, Mutex};

use crate::image::BUILD_PATIENCE;
use crate::{Program, Running, wait_until};

/// The registry ends, and its storage goes, when this process closes its input.
const SERVE: &str = r#"folder=$(mktemp -d --tmpdir=/var/tmp ringwall-registry.XXXXXX)
    printf '{version: "0.1", http: {addr: "%s"}, storage: {filesystem: {rootdirectory: "%s"}}}' \
        "$1" "$folder" > "$folder/settings"
    OTEL_TRACES_EXPORTER=none /opt/ringwall-lab/node/usr/bin/docker-registry serve "$folder/settings" \
        > "$folder/log" 2>&1 < /dev/null &
    cat
    kill $!
    rm -rf "$folder""#;

/// Calls `push` with the registry's address. Pushes take turns, so that each layer is compressed once.
pub(crate) fn pushing<T>(push: impl FnOnce(&str) -> T) -> T {
    static REGISTRY: LazyLock<Mutex<(String, Running)>> = LazyLock::new(|| {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let serve = Program::new("sh").args(["-c", SERVE, "sh", &address]);
        let running = serve.interactive().patience(BUILD_PATIENCE).start();
        wait_until("the registry", || TcpStream::connect(&address).is_ok());
        Mutex::new((address, running))
    });
    push(&REGISTRY.lock().unwrap_or_else(std::sync::PoisonError::into_inner).0)
}
