//! This module lists the names, address and ports that belong to the sandbox itself. No policy can
//! use them.

use std::net::Ipv4Addr;

use crate::name::HostName;

/// This is the cell's own address. RFC 7335 sets its range aside for addresses that never appear on
/// a wire.
pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 0, 2);

/// The wall listens on these two ports. Both are above the kernel's range for outgoing ports, and
/// far from any that servers pick.
pub const TCP_PORT: u16 = 61001;
pub const DNS_PORT: u16 = 61053;

/// Every reserved name is this one or below it. ICANN keeps `.internal` out of the public DNS.
pub const ZONE: &str = "ringwall.internal";

/// Names below this one lead to the canary.
pub const CANARY_ALLOWED: &str = "allowed.canary.ringwall.internal";

/// Names below this one lead to the canary too, and are inspected.
pub const CANARY_INSPECTED: &str = "inspected.canary.ringwall.internal";

/// Returns whether `host` belongs to the sandbox.
pub fn contains(host: &HostName) -> bool {
    host.as_str() == ZONE || host.is_below(ZONE)
}
