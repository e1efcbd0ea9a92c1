//! Asks the kernel how much each TCP connection has carried, as `ss` does.

use std::collections::BTreeMap;
use std::io;

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const ESTABLISHED: u32 = 1 << 1;
const INET_DIAG_INFO: u16 = 2;
/// The sizes of the kernel's `nlmsghdr`, `inet_diag_req_v2`, `inet_diag_msg` and `rtattr`.
const HEADER: usize = 16;
const REQUEST: usize = 56;
const ANSWER: usize = 72;
const ATTRIBUTE: usize = 4;
/// The offset of `idiag_inode` in an answer, and those of `tcpi_bytes_acked` and `tcpi_bytes_received` in `tcp_info`.
const INODE: usize = 68;
const COUNTS: [usize; 2] = [120, 128];

/// Returns the bytes that each connection in this network namespace has sent and received, by its socket's inode.
pub fn bytes_carried() -> io::Result<BTreeMap<u64, u64>> {
    let mut carried = BTreeMap::new();
    add_family(libc::AF_INET as u8, &mut carried)?;
    // A kernel may have no IPv6.
    let _ = add_family(libc::AF_INET6 as u8, &mut carried);
    Ok(carried)
}

fn add_family(family: u8, carried: &mut BTreeMap<u64, u64>) -> io::Result<()> {
    let socket = rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        Some(netlink::SOCK_DIAG),
    )?;
    let mut request = [
        &((HEADER + REQUEST) as u32).to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes(),
        &[0; 8],
        &[family, libc::IPPROTO_TCP as u8, 1 << (INET_DIAG_INFO - 1), 0],
        &ESTABLISHED.to_ne_bytes(),
    ]
    .concat();
    request.resize(HEADER + REQUEST, 0);
    rustix::net::send(&socket, &request, SendFlags::empty())?;

    let mut buffer = vec![0; 32 << 10];
    loop {
        let (length, _) = rustix::net::recv(&socket, &mut buffer[..], RecvFlags::empty())?;
        let mut rest = &buffer[..length];
        while let Some(message) =
            field(rest, 0).and_then(|length| next(&mut rest, u32::from_ne_bytes(length) as usize, HEADER))
        {
            // Any other message ends the list.
            if field(message, 4).map(u16::from_ne_bytes) != Some(SOCK_DIAG_BY_FAMILY) {
                return Ok(());
            }
            carried.extend(connection(&message[HEADER..]));
        }
    }
}

fn connection(answer: &[u8]) -> Option<(u64, u64)> {
    let inode = u32::from_ne_bytes(field(answer, INODE)?);
    let mut rest = answer.get(ANSWER..)?;
    loop {
        let length = u16::from_ne_bytes(field(rest, 0)?);
        let attribute = next(&mut rest, length.into(), ATTRIBUTE)?;
        if u16::from_ne_bytes(field(attribute, 2)?) == INET_DIAG_INFO {
            let [sent, received] =
                COUNTS.map(|offset| field(attribute, ATTRIBUTE + offset).map(u64::from_ne_bytes));
            return Some((inode.into(), sent?.saturating_add(received?)));
        }
    }
}

/// Takes an item of `length` bytes, which must be no less than `least`, and its padding off the front of `rest`.
fn next<'a>(rest: &mut &'a [u8], length: usize, least: usize) -> Option<&'a [u8]> {
    let item = rest.get(..length).filter(|_| length >= least)?;
    *rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
    Some(item)
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_connection_is_found_with_what_it_received() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut sender = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (mut receiver, _) = listener.accept().unwrap();
        sender.write_all(&[0; 5000]).unwrap();
        receiver.read_exact(&mut [0; 5000]).unwrap();
        assert_eq!(bytes_carried().unwrap()[&rustix::fs::fstat(&receiver).unwrap().st_ino], 5000);
    }
}
