//! Unix sockets that carry descriptors and never block their sender.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

const MAX_FDS: usize = 3;
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

fn stream() -> io::Result<OwnedFd> {
    Ok(rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, FLAGS, None)?)
}

pub fn listen(path: &Path) -> io::Result<OwnedFd> {
    let socket = stream()?;
    rustix::net::bind(&socket, &SocketAddrUnix::new(path)?)?;
    rustix::net::listen(&socket, 4096)?;
    Ok(socket)
}

/// Takes the path over from any earlier listener.
pub fn listen_anew(path: &Path) -> io::Result<OwnedFd> {
    let _ = std::fs::remove_file(path);
    listen(path)
}

pub fn connect(path: &Path) -> io::Result<OwnedFd> {
    let socket = stream()?;
    rustix::net::connect(&socket, &SocketAddrUnix::new(path)?)?;
    Ok(socket)
}

/// The next waiting connection from a process with our own user id. Any other is closed unread.
pub fn accept(listener: impl AsFd) -> Option<OwnedFd> {
    loop {
        let connection = rustix::net::accept_with(&listener, SocketFlags::CLOEXEC).ok()?;
        if rustix::net::sockopt::socket_peercred(&connection)
            .is_ok_and(|peer| peer.uid == rustix::process::geteuid())
        {
            return Some(connection);
        }
    }
}

/// A connected pair that keeps message boundaries.
pub fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?)
}

/// Sends all of `bytes` at once, or fails.
pub fn send(socket: impl AsFd, bytes: &[u8], fds: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() && !control.push(SendAncillaryMessage::ScmRights(fds)) {
        return Err(io::Error::other("too many descriptors"));
    }
    let sent = rustix::net::sendmsg(
        socket,
        &[IoSlice::new(bytes)],
        &mut control,
        SendFlags::NOSIGNAL | SendFlags::DONTWAIT,
    )?;
    if sent == bytes.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
}

/// Receives up to `limit` bytes that are already waiting, with their descriptors.
pub fn receive(socket: impl AsFd, limit: usize) -> io::Result<(Vec<u8>, Vec<OwnedFd>)> {
    receive_with(socket, limit, RecvFlags::empty())
}

/// Leaves the message in the socket, and returns copies of its descriptors.
pub fn peek_with_fds(socket: impl AsFd, limit: usize) -> io::Result<(Vec<u8>, Vec<OwnedFd>)> {
    receive_with(socket, limit, RecvFlags::PEEK)
}

fn receive_with(socket: impl AsFd, limit: usize, flags: RecvFlags) -> io::Result<(Vec<u8>, Vec<OwnedFd>)> {
    let mut bytes = vec![0; limit];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = flags | RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
    let received = rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut bytes)], &mut control, flags)?;
    bytes.truncate(received.bytes);
    let fds = control.drain().filter_map(|message| match message {
        RecvAncillaryMessage::ScmRights(fds) => Some(fds),
        _ => None,
    });
    Ok((bytes, fds.flatten().collect()))
}

/// Reads a waiting message and leaves it, and its descriptors, in the socket.
pub fn peek(socket: impl AsFd, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; limit];
    let (length, _) = rustix::net::recv(socket, bytes.as_mut_slice(), RecvFlags::PEEK | RecvFlags::DONTWAIT)?;
    bytes.truncate(length);
    Ok(bytes)
}
