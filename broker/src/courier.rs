//! Sleeps until the next deadline or the end of a hold, and has the service act on it.
//!
//! Mail itself needs no timer: storing it rings its receiver's bell.

use std::time::Duration;

use crewline_shared::time::Time;

use crate::service::Service;

/// How soon any background work is tried again after a fault of the store.
pub const AFTER_FAULT: Duration = Duration::from_secs(2);

pub async fn run(service: Service) {
    loop {
        match service.sweep().await {
            Ok((Some(next), bell)) => tokio::select! {
                () = bell.rung() => {}
                () = sleep_until(next) => {}
            },
            Ok((None, bell)) => bell.rung().await,
            Err(_) => tokio::time::sleep(AFTER_FAULT).await,
        }
    }
}

/// Follows the wall clock. An ordinary timer stands still while a laptop sleeps.
async fn sleep_until(time: Time) {
    if wall_clock_alarm(time).await.is_err() {
        tokio::time::sleep(time.since(Time::now()).min(Duration::from_secs(15))).await;
    }
}

#[cfg(target_os = "linux")]
async fn wall_clock_alarm(time: Time) -> std::io::Result<()> {
    use std::os::fd::AsFd;

    use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
    use tokio::net::unix::pipe::Receiver;

    let timer = TimerFd::new(ClockId::CLOCK_REALTIME, TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK)?;
    timer.set(Expiration::OneShot(time.since(Time(0)).into()), TimerSetTimeFlags::TFD_TIMER_ABSTIME)?;
    // A pipe's reader is tokio's safe way to wait for any descriptor.
    Receiver::from_owned_fd_unchecked(timer.as_fd().try_clone_to_owned()?)?.readable().await
}

#[cfg(not(target_os = "linux"))]
async fn wall_clock_alarm(_: Time) -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}
