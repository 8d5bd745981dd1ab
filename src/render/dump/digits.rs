//! Writes a number from registers. A library writes its digits to a small buffer, and copying them from there must wait
//! for every earlier store to the output. That was a fifth of the time of a JSON dump.

const EIGHT_DIGITS: u64 = 100_000_000;

#[inline(always)]
pub fn append(out: &mut Vec<u8>, number: i128) {
    match u64::try_from(number) {
        Ok(number @ ..EIGHT_DIGITS) => append_unpadded(out, number),
        Ok(number) if number < EIGHT_DIGITS * EIGHT_DIGITS => {
            append_unpadded(out, number / EIGHT_DIGITS);
            out.extend_from_slice(&as_text(digits(number % EIGHT_DIGITS)));
        }
        _ if number == -1 => out.extend_from_slice(b"-1"),
        _ => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
    }
}

#[inline(always)]
fn append_unpadded(out: &mut Vec<u8>, number: u64) {
    let digits = digits(number);
    let zeros = (digits.trailing_zeros() / 8).min(7);
    out.extend_from_slice(&as_text(digits >> (8 * zeros)));
    out.truncate(out.len() - zeros as usize);
}

/// One in each byte, the first in the lowest. Each step halves all the groups of digits at once.
#[inline(always)]
fn digits(number: u64) -> u64 {
    let fours = (number / 10_000) | ((number % 10_000) << 32);
    let hundreds = ((fours * 5243) >> 19) & 0x7f_0000_007f;
    let twos = hundreds | ((fours - 100 * hundreds) << 16);
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | ((twos - 10 * tens) << 8)
}

#[inline(always)]
fn as_text(digits: u64) -> [u8; 8] {
    (digits | u64::from_le_bytes([b'0'; 8])).to_le_bytes()
}

#[cfg(test)]
mod tests {
    #[test]
    fn writes_what_the_library_writes() {
        let around_powers = (0..20).flat_map(|power| [-1, 0, 1].map(|step| 10i128.pow(power) + step));
        for number in (-2..10_000).flat_map(|low| [low, low * 10_001, low * 999_999_999_989]).chain(around_powers) {
            let mut text = b"x".to_vec();
            super::append(&mut text, number);
            assert_eq!(text, format!("x{number}").as_bytes());
        }
    }
}
