//! The two kinds of error. A broken store is always a fault, and so never reads as "no such task".

use crewline_shared::protocol::Failure;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The caller's to fix. The text says what was wrong and what to do.
    #[error("{0}")]
    Refused(String),
    /// Ours. The text goes to the log and the owner, so it never holds a body or a token.
    #[error("{0}")]
    Fault(String),
}

/// Returns a refusal, formatted.
macro_rules! refuse {
    ($($text:tt)*) => { return Err($crate::error::Error::Refused(format!($($text)*))) };
}
pub(crate) use refuse;

impl Error {
    pub fn for_owner(self) -> Failure {
        match self {
            Self::Refused(text) => Failure::Refused(text),
            Self::Fault(detail) => Failure::Fault(detail),
        }
    }

    /// A refusal may repeat an argument, so the log never has its text.
    pub fn for_log(&self) -> &str {
        match self {
            Self::Refused(_) => "a refusal",
            Self::Fault(detail) => detail,
        }
    }

    pub fn for_bot(self) -> Failure {
        match self {
            Self::Refused(text) => Failure::Refused(text),
            Self::Fault(_) => Failure::Fault("its log says why".into()),
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Fault(format!("the store: {error}"))
    }
}

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        // git's own message may quote a path, which is an argument.
        Self::Fault(format!("the specs' repository: {:?} error ({:?})", error.class(), error.code()))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Fault(error.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        // serde's own message may quote a value.
        Self::Fault(format!("unreadable JSON ({:?} error at column {})", error.classify(), error.column()))
    }
}

/// For a call that nobody else will make again: tries until the store works.
pub async fn through_faults<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    loop {
        match attempt().await {
            Err(Error::Fault(_)) => tokio::time::sleep(crate::courier::AFTER_FAULT).await,
            outcome => return outcome,
        }
    }
}
