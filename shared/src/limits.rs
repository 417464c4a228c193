//! Fixed limits. Past each one a call is refused, and the refusal names it.

pub const BODY_BYTES: usize = 256 * 1024;
pub const REQUEST_BYTES: usize = 2 * 1024 * 1024;
pub const WAITING_MESSAGES: u32 = 10_000;
pub const DEADLINE_MINUTES: u32 = 7 * 24 * 60;
pub const WAIT_SECONDS: u32 = 3600;
/// How many of a bot's replies with mail can be taken back after another call has confirmed them.
pub const REVOCABLE_REPLIES: usize = 8;
/// Clients cut a long tool result short; Claude Code at 25,000 tokens, which this never passes.
pub const RESULT_BYTES: usize = 24_000;
/// Room for any one message with its envelope, even if every line of it has to be marked.
pub const WHOLE_MESSAGE_BYTES: usize = 2 * BODY_BYTES + 1000;
/// In one crew.
pub const OPEN_CHANGES: usize = 1000;
pub const ATTACHMENTS: usize = 20;
pub const ATTACHMENT_BYTES: u64 = 25 << 20;
