//! Sets the limits of HTTP/2, which bound the memory that one connection can make the proxy hold.

/// One connection may carry this many requests at once, the least that RFC 9113 recommends.
///
/// A connection's window has room for this many streams, so that a stalled one holds up no other.
pub(super) const MAX_STREAMS: u32 = 100;

/// One stream may have this many bytes in flight from the cell, where a round trip costs nothing.
pub(super) const CELL_WINDOW: u32 = 64 << 10;

/// One stream may have this many bytes in flight from an origin. That gives 10 MB/s when a round
/// trip takes 50 ms.
pub(super) const ORIGIN_WINDOW: u32 = 512 << 10;

/// One stream may have this many bytes waiting for a reader that has stalled.
pub(super) const SEND_BUFFER: usize = 32 << 10;
