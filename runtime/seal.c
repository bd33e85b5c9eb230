/* Fills in and checks the seals of shared libraries. */
#include "runtime/seal.h"

#include <elf.h>
#include <string.h>

#include "runtime/checksum.h"

__asm__(BLANK_SEAL_ASSEMBLY); /* the runtime's own, since the Python package loads a bundle's */

/* The checksums are taken with these fields zeroed. */
typedef struct {
    uint64_t body_checksum, tail_checksum; /* together, of the whole file */
    uint64_t segments_checksum; /* of what the loader reads, which stripping leaves alone */
} seal_fields_t;

#define SEAL_NAME "opscope"
enum { SEAL_NOTE_TYPE = 1, SEAL_BLANK_BYTE = 0x2d };

/* Searches for the note's name, since the headers that point to it may be what is damaged. */
static uint8_t *find_seal(uint8_t *bytes, size_t size) {
    Elf64_Nhdr note;
    for (size_t at = sizeof note; at + sizeof SEAL_NAME + sizeof(seal_fields_t) <= size; at += 4) {
        if (memcmp(bytes + at, SEAL_NAME, sizeof SEAL_NAME) != 0)
            continue;
        memcpy(&note, bytes + at - sizeof note, sizeof note);
        if (note.n_namesz == sizeof SEAL_NAME && note.n_descsz == sizeof(seal_fields_t) &&
            note.n_type == SEAL_NOTE_TYPE)
            return bytes + at + sizeof SEAL_NAME;
    }
    return NULL;
}

static bool is_blank_seal(const uint8_t *seal) {
    for (size_t i = 0; i < sizeof(seal_fields_t); i++)
        if (seal[i] != SEAL_BLANK_BYTE)
            return false;
    return true;
}

static bool is_within_file(uint64_t offset, uint64_t length, size_t size) {
    return offset <= size && length <= size - offset;
}

static Elf64_Phdr segment_at(const uint8_t *bytes, const Elf64_Ehdr *header, size_t index) {
    Elf64_Phdr segment;
    memcpy(&segment, bytes + header->e_phoff + index * sizeof segment, sizeof segment);
    return segment;
}

static bool has_whole_section_table(const uint8_t *bytes, size_t size, const Elf64_Ehdr *header) {
    Elf64_Shdr names;
    if (header->e_shnum == 0)
        return true;
    if (!is_within_file(header->e_shoff, header->e_shnum * sizeof names, size) ||
        header->e_shstrndx >= header->e_shnum)
        return false;
    memcpy(&names, bytes + header->e_shoff + header->e_shstrndx * sizeof names, sizeof names);
    return names.sh_type == SHT_STRTAB;
}

/* False unless the file has all that its headers point to. The loader would map a truncated one,
 * and then die of SIGBUS. */
static bool read_elf_header(const uint8_t *bytes, size_t size, Elf64_Ehdr *header) {
    if (size < sizeof *header || memcmp(bytes, ELFMAG, SELFMAG) != 0)
        return false;
    memcpy(header, bytes, sizeof *header);
    if (!is_within_file(header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr), size) ||
        !has_whole_section_table(bytes, size, header))
        return false;
    for (size_t i = 0; i < header->e_phnum; i++) {
        const Elf64_Phdr segment = segment_at(bytes, header, i);
        if (segment.p_filesz && !is_within_file(segment.p_offset, segment.p_filesz, size))
            return false;
    }
    return true;
}

/* Whether the library once had a seal: damage may have hit the seal itself. No usual note has its
 * size. */
static bool has_segment_for_seal(const uint8_t *bytes, const Elf64_Ehdr *header) {
    for (size_t i = 0; i < header->e_phnum; i++) {
        const Elf64_Phdr segment = segment_at(bytes, header, i);
        if (segment.p_type == PT_NOTE &&
            segment.p_filesz == sizeof(Elf64_Nhdr) + sizeof SEAL_NAME + sizeof(seal_fields_t))
            return true;
    }
    return false;
}

/* The first segment holds the ELF header, whose description of the sections is left out. */
static uint64_t checksum_segments(uint8_t *bytes, const Elf64_Ehdr *header) {
    Elf64_Ehdr sectionless = *header;
    sectionless.e_shoff = sectionless.e_shentsize = sectionless.e_shnum = sectionless.e_shstrndx =
        0;
    memcpy(bytes, &sectionless, sizeof sectionless);
    uint64_t chain[2] = {0};
    for (size_t i = 0; i < header->e_phnum; i++) {
        const Elf64_Phdr segment = segment_at(bytes, header, i);
        if (segment.p_type != PT_LOAD || !segment.p_filesz)
            continue;
        chain[1] = opscope_checksum(bytes + segment.p_offset, segment.p_filesz);
        chain[0] = opscope_checksum(chain, sizeof chain);
    }
    memcpy(bytes, header, sizeof *header);
    return chain[0];
}

static seal_fields_t compute_seal(uint8_t *bytes, size_t size, const Elf64_Ehdr *header) {
    enum { TAIL_SIZE = 8 * sizeof(Elf64_Shdr) }; /* a file ends with its section headers */
    const size_t split = size > TAIL_SIZE ? size - TAIL_SIZE : 0;
    seal_fields_t fields = {opscope_checksum(bytes, split),
                            opscope_checksum(bytes + split, size - split), 0};
    fields.segments_checksum = checksum_segments(bytes, header);
    return fields;
}

seal_state_t opscope_seal_check(uint8_t *bytes, size_t size) {
    uint8_t *seal = find_seal(bytes, size);
    const bool is_blank = seal && is_blank_seal(seal);
    seal_fields_t stored = {0};
    if (seal) {
        memcpy(&stored, seal, sizeof stored);
        memset(seal, 0, sizeof stored);
    }
    Elf64_Ehdr header;
    if (!read_elf_header(bytes, size, &header))
        return SEAL_BROKEN;
    if (!seal)
        return has_segment_for_seal(bytes, &header) ? SEAL_BROKEN : SEAL_ABSENT;
    if (is_blank)
        return SEAL_BLANK;
    const seal_fields_t computed = compute_seal(bytes, size, &header);
    /* Stripping changes both the body and the tail. A change to one alone is damage. */
    const bool has_same_body = computed.body_checksum == stored.body_checksum;
    const bool has_same_tail = computed.tail_checksum == stored.tail_checksum;
    const bool is_intact =
        computed.segments_checksum == stored.segments_checksum && has_same_body == has_same_tail;
    return is_intact ? SEAL_INTACT : SEAL_BROKEN;
}

bool opscope_seal_fill(uint8_t *bytes, size_t size) {
    uint8_t *seal = find_seal(bytes, size);
    Elf64_Ehdr header;
    if (!seal || !read_elf_header(bytes, size, &header))
        return false;
    memset(seal, 0, sizeof(seal_fields_t));
    const seal_fields_t fields = compute_seal(bytes, size, &header);
    memcpy(seal, &fields, sizeof fields);
    return true;
}
