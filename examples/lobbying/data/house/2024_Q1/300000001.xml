<?xml version="1.0" encoding="utf-8"?>
<LOBBYINGDISCLOSURE1>
  <organizationName>Example Advocacy LLC</organizationName>
  <zip>00802</zip>
  <clientName>Sample Ferry Company</clientName>
  <senateID>9001</senateID>
  <houseID>490010001</houseID>
  <lobbyists>
    <lobbyist><lobbyistFirstName>Lobbyist</lobbyistFirstName><lobbyistLastName>A</lobbyistLastName><coveredPosition>Committee clerk</coveredPosition><lobbyistNew>Y</lobbyistNew></lobbyist>
    <lobbyist><lobbyistFirstName> </lobbyistFirstName><lobbyistLastName> </lobbyistLastName><lobbyistNew>N</lobbyistNew></lobbyist>
  </lobbyists>
  <alis>
    <ali_Code>MAR</ali_Code>
    <ali_Code> </ali_Code>
  </alis>
  <specific_issues>Grants for ferry terminals</specific_issues>
  <reportYear>2024</reportYear>
  <reportType>RR</reportType>
  <signedDate>01/08/2024</signedDate>
</LOBBYINGDISCLOSURE1>
